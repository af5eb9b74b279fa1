# The events from Amplitude's Export API.
# https://github.com/amplitude/amplitude-docs/blob/main/content/collections/api/en/export.md
has: [amplitude_id, event_type, event_time]
columns:
  user: [user_id, amplitude_id, device_id]
  item: [event_properties.products.product_id, event_properties.product_id,
    event_properties.products.sku, event_properties.sku]
  time: [event_time]
  type: [event_type]
  id: [uuid]  # before event_id, which is only a counter
  zone: []
# A shop names its own events. These are the ones of Amplitude's Shopify plugin.
types:
  Order created: click
  Checkout completed: click
  Product added to cart: click
  Product viewed: non_click
  Collection viewed: ignored
  Search submitted: ignored
  Product removed from cart: ignored
  Checkout started: ignored
  Checkout contact info submitted: ignored
  Checkout address info submitted: ignored
  Checkout shipping info submitted: ignored
settings:
  timezone: UTC  # its times have no offset
