# The folder of MovieLens 100K.
files: {events: u.data, items: u.item, users: u.user}
