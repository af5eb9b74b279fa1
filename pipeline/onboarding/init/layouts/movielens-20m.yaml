# The folder of MovieLens 20M or a later one.
files: {events: ratings.csv, items: movies.csv}
