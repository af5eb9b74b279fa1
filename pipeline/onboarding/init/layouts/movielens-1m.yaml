# The folder of MovieLens 1M or 10M, or of MovieTweetings.
files: {events: ratings.dat, items: movies.dat, users: users.dat}
