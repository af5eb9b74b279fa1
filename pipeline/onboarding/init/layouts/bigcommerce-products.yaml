# BigCommerce's export of products. A variant's row names no product, so only its stock counts.
# https://support.bigcommerce.com/articles/en_US/Knowledge/Supported-Product-Fields
section: items
has: [Item, ID, SKU, Inventory Tracking, Current Stock, Is Visible]
columns:
  item: [SKU, ID]
  title: [Name]
  description: [Description]
  category: [Categories]
  available: []
  # As statuses, these do not become features.
  status: [Item, Inventory Tracking, Current Stock]
settings:
  items.where: >-
    Item = 'Variant' AND nvl(`Current Stock` > 0, true) OR Item = 'Product'
    AND lower(`Is Visible`) = 'true' AND (`Inventory Tracking` <> 'product' OR `Current Stock` > 0)
  items.list_separator: ";"
