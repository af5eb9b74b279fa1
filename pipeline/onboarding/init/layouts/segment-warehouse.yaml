# A table of one event in a Segment warehouse, such as order_completed, or a union of several.
# https://segment.com/docs/connections/storage/warehouses/schema/
has: [event, event_text, received_at]
columns:
  user: [user_id, anonymous_id]
  item: [products.product_id, product_id, products.sku, sku]
  time: [timestamp, received_at]
  type: [event, event_text]
  id: [id]
  basket: [order_id]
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
