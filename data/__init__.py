"""The data sets that ship with formulacv. README.md gives their sources and licences."""
