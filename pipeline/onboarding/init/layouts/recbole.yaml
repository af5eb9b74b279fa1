# A folder of RecBole's atomic files.
# https://github.com/RUCAIBox/RecBole/blob/master/docs/source/user_guide/data/atomic_files.rst
files: {events: "*.inter", items: "*.item", users: "*.user"}
