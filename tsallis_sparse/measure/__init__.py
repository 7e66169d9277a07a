"""The one way to time a step. Every command that times something is a script over this package.

    timings = race([Contender("native"), Contender("jraph")], WORKLOADS["sbm-1m"])

| File | Job |
|---|---|
| workloads.py | What is timed. A line added to `WORKLOADS` is known to every command. |
| timing.py | Where a time is taken, and how many steps make one sample. |
| contender.py | What is asked of a contender's process, and the format of its samples. |
| runner.py, steps.py | What that process does: it builds the steps, and takes them. |
| rivals.py | The contenders that are not back ends: jraph, a dense matrix, and users' own. |
| race.py | Contenders are checked against each other, and take turns. |
| worker.py, allocator.py | The process, and the settings that every one gets. |
| statistics.py, floor.py | Intervals and fitted laws; the least time that a step could take. |

asv and the gate use this folder from the working tree beside any commit's package. So all but
race.py, rivals.py and floor.py import only each other and the public interface.
"""
