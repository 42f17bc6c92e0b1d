"""The functions that write a response which is seen only in part."""
