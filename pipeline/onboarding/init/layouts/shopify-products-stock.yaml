# Shopify's export of products, from a shop with one location: only that has stock counts.
# https://help.shopify.com/en/manual/products/import-export/using-csv
section: items
has: [Handle, Variant SKU, Status, Variant Inventory Tracker, Variant Inventory Policy,
  Variant Inventory Qty]
columns:
  item: [Variant SKU]
  category: [Type, Product Category, Tags]
  parent: [Handle]
  available: []
settings:
  items.fill_within: Handle
  items.unfilled: [Variant Inventory Tracker]
  items.where: >-
    lower(Status) = 'active' AND (`Variant Inventory Tracker` IS NULL
    OR lower(`Variant Inventory Policy`) = 'continue' OR nvl(`Variant Inventory Qty` > 0, true))
