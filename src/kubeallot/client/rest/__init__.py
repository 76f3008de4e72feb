"""A client for programs that keep running against an API server.

`credentials` reads a kubeconfig or a service account, and `client.Client` sends single requests and retries
none. `watch.Watch` lists a collection, watches it from that resourceVersion, and lists again when the version
has expired. Objects reach its handler as raw JSON, so a caller decodes only what it needs.

The package stands for client-go's rest, tools/clientcmd, tools/pager and tools/cache/reflector.go.
"""
