# A folder with a folder of events, and a file for each other section.
files: {events: events, items: items.*, users: users.*}
