# Magento's or Adobe Commerce's table sales_order_item, joined to sales_order for the customer.
# https://github.com/magento/magento2/blob/2.4-develop/app/code/Magento/Sales/Api/Data/OrderItemInterface.php
has: [order_id, parent_item_id, sku, qty_ordered]
columns:
  user: [customer_id, customer_email]
  item: [sku, product_id]  # item_id is the line's own id
  time: [created_at]
  basket: [order_id]
  quantity: [qty_ordered]
  cancelled: [qty_canceled, qty_refunded]
  type: []
settings:
  # A configurable product or a bundle has further lines below its own.
  events.where: parent_item_id IS NULL
  timezone: UTC  # its times have no offset
