# Shopify's export of products, with the newer headers, from a shop with one location.
# https://help.shopify.com/en/manual/products/import-export/using-csv
section: items
has: [URL handle, SKU, Status, Inventory tracker, Continue selling when out of stock,
  Inventory quantity]
columns:
  item: [SKU]
  category: [Type, Product category, Tags]
  parent: [URL handle]
  available: []
  hidden: []  # "Continue selling when out of stock" hides nothing
  shown: [Published on online store]
settings:
  items.fill_within: URL handle
  items.unfilled: [Inventory tracker]
  items.where: >-
    lower(Status) = 'active' AND (`Inventory tracker` IS NULL
    OR lower(`Continue selling when out of stock`) IN ('continue', 'true')
    OR nvl(`Inventory quantity` > 0, true))
