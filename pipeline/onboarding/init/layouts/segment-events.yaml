# Segment's raw calls, with the event names of its e-commerce spec.
# https://segment.com/docs/connections/spec/track/ and https://segment.com/docs/connections/spec/ecommerce/v2/
has: [type, event, messageId, timestamp, receivedAt]
columns:
  user: [userId, anonymousId]
  item: [properties.products.product_id, properties.product_id, properties.products.sku,
    properties.sku]
  time: [timestamp]
  type: [event]
  id: [messageId]
  basket: [properties.order_id]
  zone: []
types:
  Order Completed: click
  Product Added: click
  Product Added to Wishlist: click
  Wishlist Product Added to Cart: click
  Product Clicked: click
  Product Shared: click
  Product Reviewed: click
  Product Viewed: non_click
  Products Searched: ignored
  Product List Viewed: ignored
  Product List Filtered: ignored
  Promotion Viewed: ignored
  Promotion Clicked: ignored
  Product Removed: ignored
  Product Removed from Wishlist: ignored
  Cart Viewed: ignored
  Cart Shared: ignored
  Checkout Started: ignored
  Checkout Step Viewed: ignored
  Checkout Step Completed: ignored
  Payment Info Entered: ignored
  Coupon Entered: ignored
  Coupon Applied: ignored
  Coupon Denied: ignored
  Coupon Removed: ignored
  Order Updated: ignored
  Order Refunded: ignored
  Order Cancelled: ignored
settings:
  events.where: type = 'track'
