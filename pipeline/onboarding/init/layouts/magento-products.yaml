# Magento's or Adobe Commerce's export of products. A store view's row holds only what differs.
# https://experienceleague.adobe.com/docs/commerce-admin/systems/data-transfer/data-attributes-product.html
section: items
has: [sku, store_view_code, attribute_set_code, product_online]
columns:
  item: [sku]
  title: [name]
  description: [description, short_description]
  available: [is_in_stock]
  category: [categories]
  shown: [product_online]
  status: []  # the variants that orders name are "Not Visible Individually"
settings:
  items.where: store_view_code IS NULL AND product_online = 1
  items.list_separator: ","
