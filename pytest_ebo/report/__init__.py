"""What a person reads after a run: each test's result and its attempts, on one HTML page.

`results` finds them, `sharing` makes each safe to pass on, and `page` lays them out.
"""
