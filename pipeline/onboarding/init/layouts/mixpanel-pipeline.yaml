# The table of events that a Mixpanel JSON pipeline writes.
# https://docs.mixpanel.com/docs/data-pipelines/json-pipelines
has: [event_name, distinct_id, insert_id, time]
columns:
  user: [distinct_id]
  item: [properties.products.product_id, properties.product_id]
  time: [time]
  type: [event_name]
  basket: [properties.order_id]
  zone: []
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
