"""A command's answer as one self-contained page.

A command's module describes its page in the terms of `model`, and `render` writes that out. All wording
and arithmetic is done here in Python: the page's script only draws, filters, sorts and pages.
"""
