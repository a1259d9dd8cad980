"""The controlled texture experiment: remove an object, alter it, put it back and style it."""
