# WooCommerce's export of products. Published is 1, or 0 if private, -1 if a draft, 2 if pending.
# https://github.com/woocommerce/woocommerce/blob/trunk/plugins/woocommerce/includes/export/class-wc-product-csv-exporter.php
section: items
has: [ID, Name, Published, "In stock?"]
columns:
  item: [ID, SKU]
  title: [Name]
  description: [Description, Short description]
  available: ["In stock?"]
  category: [Categories, Tags]
  parent: [Parent]
  status: [Visibility in catalog]
settings:
  items.where: Published = 1
  items.list_separator: ","
