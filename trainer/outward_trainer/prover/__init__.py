"""Branch and bound over any obligation, using the checker's own bounds.

In reading order: a `sketch` collects the steps of a proof. The `driver` fills one, with one of the `bounders` and a
brancher. `strategies` lists the ways to decide a problem, `portfolio` gives them turns, and `schedule` divides the
time among a claim's problems. The words are those of docs/search.md.
"""
