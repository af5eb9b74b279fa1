# The folder of Yelp's open data set.
files: {events: "*review.json*", items: "*business.json*"}
