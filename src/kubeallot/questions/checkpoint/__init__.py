"""Says whether a kubelet would start on its state files, and repairs those that would stop it.

`diagnosis` checks the kubelet's configuration first, then each file as a file, and then its content, by
running the resource managers' own start-up checks. `repair` works out new content for each faulty file, and
passes it through the same checks. `cpus`, `memory`, `devices` and `records` have each file's own rules.

Two rules hold for every repair. A file is changed only for a cause that the input establishes. An entry
is either kept or listed as lost.
"""
