# A folder with one file for each section.
files: {events: events.*, items: items.*, users: users.*}
