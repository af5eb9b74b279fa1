# Mixpanel's export of raw events.
# https://docs.mixpanel.com/docs/data-structure/events-and-properties
has: [event, properties.distinct_id, properties.time]
columns:
  user: [properties.distinct_id]
  item: [properties.products.product_id, properties.product_id]
  time: [properties.time]
  type: [event]
  basket: [properties.order_id]
# A shop names its own events. These are Mixpanel's examples and Shopify's standard events.
types:
  Purchase: click
  Order Completed: click
  Checkout completed: click
  Add to Cart: click
  Product added to cart: click
  Product viewed: non_click
  Collection viewed: ignored
  Product removed from cart: ignored
  Cart viewed: ignored
  Checkout started: ignored
  Checkout contact info submitted: ignored
  Checkout address info submitted: ignored
  Checkout shipping info submitted: ignored
  Payment info submitted: ignored
