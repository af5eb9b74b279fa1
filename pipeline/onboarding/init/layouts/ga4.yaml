# Google Analytics 4's export to BigQuery, with its list of items or with a row for each item.
# https://support.google.com/analytics/answer/7029846 and https://support.google.com/analytics/answer/9267735
has: [event_name, event_timestamp, user_pseudo_id]
columns:
  user: [user_id, user_pseudo_id]
  item: [items.item_id, item_id, items.item_name, item_name]
  time: [event_timestamp]
  type: [event_name]
  basket: [ecommerce.transaction_id, transaction_id]
  rating: []
types:
  purchase: click
  in_app_purchase: click
  add_to_cart: click
  add_to_wishlist: click
  select_item: click
  view_item: non_click
  view_item_list: ignored
  view_promotion: ignored
  select_promotion: ignored
  view_cart: ignored
  remove_from_cart: ignored
  begin_checkout: ignored
  add_shipping_info: ignored
  add_payment_info: ignored
  refund: ignored
settings:
  events.nulls: [(not set)]
