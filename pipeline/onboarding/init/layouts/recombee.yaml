# Recombee's interactions of one kind, such as purchases, or ratings from -1 to 1.
# https://github.com/recombee/python-api-client/tree/master/recombee_api_client/api_requests
has: [userId, itemId, timestamp, recommId]
columns:
  user: [userId]
  item: [itemId]
  time: [timestamp]
  rating: [rating]
