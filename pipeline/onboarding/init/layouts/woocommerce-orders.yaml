# WooCommerce's table wc_order_product_lookup. A refund of money alone has a quantity of 0.
# https://github.com/woocommerce/woocommerce/blob/trunk/plugins/woocommerce/src/Admin/API/Reports/Products/DataStore.php
has: [order_item_id, order_id, product_id, variation_id, customer_id, date_created, product_qty]
columns:
  user: [customer_id]
  item: [product_id]
  time: [date_created]
  basket: [order_id]
  quantity: [product_qty]
  type: []
settings:
  events.where: product_qty <> 0
  events.undo: product_qty < 0
