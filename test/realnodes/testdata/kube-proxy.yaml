# A patch that leaves kube-proxy the rights to its host's network, and none to the machine's kernel.
spec:
  template:
    spec:
      containers:
        - name: kube-proxy
          securityContext:
            privileged: false
            capabilities: {add: [NET_ADMIN, NET_RAW]}
          volumeMounts:
            - {mountPath: /lib/modules, $patch: delete}
      volumes:
        - {name: lib-modules, $patch: delete}
