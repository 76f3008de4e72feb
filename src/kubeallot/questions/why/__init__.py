"""From a symptom to its cause: what the cluster recorded, whether the engine agrees, and what would help.

An answer is made in three steps.

1. `scope` turns the target into the pods, workloads, claims and nodes to look at.
2. `cases` reads what the cluster recorded about them, and puts pods with the same record into one case. This
   takes one pass over the pods and runs no component.
3. The cases are sorted, worst first, and each is explained once, by the module for its symptom. That module
   replays the decision on the simulation, and compares the outcome with the record.
"""
