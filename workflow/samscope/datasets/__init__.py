"""Reading images and their labels, from a user's folders and from public data sets."""
