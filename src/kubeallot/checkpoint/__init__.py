"""The kubelet's five checkpoint files: their content, formats and checksums, and how to write them safely.

`states` has what each file holds, whatever the release. `formats` turns a state into the bytes that a given
release writes, and back. A kubelet saves states to a `Store`, in memory or in a folder. `inspection` and
`salvage` read what is left of a damaged file.

Upstream, under pkg/kubelet, this is checkpointmanager/, allocation/state/, cm/cpumanager/state/,
cm/memorymanager/state/ and cm/devicemanager/checkpoint/.
"""
