# Amazon Personalize's data set of items, in the e-commerce domain.
# https://github.com/awsdocs/amazon-personalize-developer-guide/blob/3ef2abc27f7370bc3e2c1b5d405e81412d69880a/doc_source/ECOMMERCE-items-dataset.md
section: items
has: [ITEM_ID, PRICE, CATEGORY_L1]
columns:
  title: []
  item: [ITEM_ID]
  description: [PRODUCT_DESCRIPTION]
  category: [CATEGORY_L1]
