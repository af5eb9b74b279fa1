# The user events of Google's Retail API, or Vertex AI Search for commerce.
# https://github.com/googleapis/googleapis/blob/master/google/cloud/retail/v2/user_event.proto
has: [eventType, visitorId, eventTime, productDetails]
columns:
  user: [userInfo.userId, visitorId]
  item: [productDetails.product.id]
  time: [eventTime]
  type: [eventType]
  basket: [purchaseTransaction.id]
  rating: []
types:
  purchase-complete: click
  add-to-cart: click
  detail-page-view: non_click
  home-page-view: ignored
  category-page-view: ignored
  shopping-cart-page-view: ignored
  remove-from-cart: ignored
  search: ignored
  completion: ignored
  promotion-offered: ignored
  promotion-not-offered: ignored
