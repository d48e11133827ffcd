---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: providers.sandyard.dev
spec:
  group: sandyard.dev
  names:
    categories:
    - sandyard
    kind: Provider
    plural: providers
    shortNames:
    - sprov
    singular: provider
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.account
      name: Account
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.vms.total
      name: VMs
      type: integer
    - jsonPath: .status.vms.running
      name: Running
      type: integer
    - jsonPath: .status.vms.orphans
      name: Orphans
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One account at a vendor of sandbox VMs, owned by the platform team.
        properties:
          spec:
            description: The account, who may use it, and whether it is in service.
            properties:
              acceptForcedExpiry:
                description: |-
                  Use the account although its plan deletes VMs, files and all, after a time. Each Workspace
                  shows its date.
                nullable: true
                type: boolean
              blaxel:
                description: Run VMs at Blaxel.
                nullable: true
                properties:
                  region:
                    description: >-
                      The region for VMs made from an image, such as `us-pdx-1`. A fork stays in its
                      golden's.
                    maxLength: 32
                    nullable: true
                    pattern: ^[-._a-zA-Z0-9]+$
                    type: string
                  workspace:
                    description: The account's workspace, in Blaxel's sense of the word. Immutable.
                    maxLength: 128
                    pattern: ^[-._a-zA-Z0-9]+$
                    type: string
                    x-kubernetes-validations:
                    - message: is immutable
                      rule: self == oldSelf
                required:
                - workspace
                type: object
              boxcompute:
                description: Run VMs at BoxCompute. The key tells the account.
                nullable: true
                type: object
              brokeredCredentials:
                description: >-
                  Keys that the vendor's firewall adds to Workspaces' requests. They never enter
                  a VM.
                items:
                  properties:
                    envName:
                      description: |-
                        A variable that holds a placeholder in each Workspace. The firewall then replaces only that
                        placeholder, and a Workspace that sets the variable itself gets no brokered key.
                      maxLength: 253
                      nullable: true
                      pattern: ^[_a-zA-Z][_a-zA-Z0-9]*$
                      type: string
                    format:
                      description: The header's value, such as `Bearer {key}`. The bare key if unset.
                      maxLength: 256
                      nullable: true
                      pattern: ^[ -~]*$
                      type: string
                      x-kubernetes-validations:
                      - message: must have {key} where the key goes
                        rule: self.contains('{key}')
                    header:
                      description: The header that carries it, such as `Authorization`.
                      maxLength: 128
                      nullable: true
                      pattern: ^[-_a-zA-Z0-9]+$
                      type: string
                    host:
                      description: The host whose HTTPS requests get the key.
                      maxLength: 253
                      nullable: true
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?\.)*[a-z]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    preset:
                      description: Sets the host, the header and the variable for a well-known API.
                      enum:
                      - Anthropic
                      - OpenAI
                      - null
                      nullable: true
                      type: string
                    secretRef:
                      description: The key, in a Secret in the operator's namespace.
                      properties:
                        key:
                          description: The key that holds the value.
                          maxLength: 253
                          pattern: ^[-._a-zA-Z0-9]+$
                          type: string
                        name:
                          description: The Secret's name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                      required:
                      - key
                      - name
                      type: object
                    verify:
                      description: >-
                        Try each new key once from the operator, and report a rejection in the
                        condition `KeysUsable`.
                      nullable: true
                      type: boolean
                    verifyUrl:
                      description: What to `GET` for that. A preset's list of models if unset.
                      maxLength: 2048
                      nullable: true
                      pattern: ^https://[^\s@]+$|^http://127\.0\.0\.1(:[0-9]+)?/\S*$
                      type: string
                  required:
                  - secretRef
                  type: object
                  x-kubernetes-validations:
                  - message: set either preset, or host and header with an optional format and envName
                    rule: "has(self.preset) ? ![has(self.host), has(self.header), has(self.format), has(self.envName)].exists(set, set) : has(self.host) && has(self.header)"
                  - fieldPath: .verifyUrl
                    message: is needed to verify the key of a custom host
                    rule: has(self.preset) || has(self.verifyUrl) || !has(self.verify) || !self.verify
                maxItems: 16
                type: array
              credentialsSecretRef:
                description: The account's API key, in a Secret in the operator's namespace.
                nullable: true
                properties:
                  key:
                    description: The key that holds the value.
                    maxLength: 253
                    pattern: ^[-._a-zA-Z0-9]+$
                    type: string
                  name:
                    description: The Secret's name.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - key
                - name
                type: object
              docker:
                description: Run VMs as containers on a Docker engine on the operator's own host.
                nullable: true
                properties:
                  pullPolicy:
                    description: Whether to pull an image that the engine lacks. `IfNotPresent` by default.
                    enum:
                    - IfNotPresent
                    - Never
                    - null
                    nullable: true
                    type: string
                type: object
              e2b:
                description: Run VMs at E2B. The key tells the team.
                nullable: true
                type: object
              endpoint:
                description: >-
                  The vendor's API, if not at its usual address. For Docker,
                  `unix:///path/to/docker.sock`.
                maxLength: 2048
                nullable: true
                type: string
              images:
                additionalProperties:
                  maxLength: 255
                  pattern: ^[a-zA-Z0-9][-a-zA-Z0-9._/:@]*$
                  type: string
                description: |-
                  Portable image names, each with this vendor's reference for it. Any other name is used as it
                  is. `default` takes the place of the vendor's own image.
                maxProperties: 256
                type: object
              installationId:
                description: |-
                  Tells this cluster's VMs from another's in the same account, such as `prod-eu`. A cluster
                  rebuilt with the same id takes its VMs back. Immutable.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: is immutable
                  rule: self == oldSelf
              limits:
                description: Limits for the whole account.
                nullable: true
                properties:
                  requestsPerMinute:
                    description: |-
                      The most calls to the vendor in any minute. Providers for one account share one budget, the
                      lowest that any of them sets. Unlimited if unset.
                    format: uint32
                    maximum: 10000000.0
                    minimum: 10.0
                    nullable: true
                    type: integer
                type: object
              namespaceSelector:
                description: The namespaces that may use this account. `{}` means all of them.
                properties:
                  matchExpressions:
                    description: Further requirements, all of which must hold.
                    items:
                      properties:
                        key:
                          description: The label's key.
                          type: string
                        operator:
                          description: How the label relates to `values`.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: The values, for `In` and `NotIn`.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .values
                        message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: >-
                          (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                          0)
                    maxItems: 32
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that a namespace must have.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              runtime:
                description: Run VMs at Runtime Cloud. The key tells the project.
                nullable: true
                type: object
              state:
                description: |-
                  `Retired` stops the account's VMs, fails its Workspaces and makes no further call to the
                  vendor. It destroys nothing, and going back to `Active`, the default, revives them.
                enum:
                - Active
                - Retired
                - null
                nullable: true
                type: string
              successorRef:
                description: The Provider to which image-backed Environments move when this one is retired.
                nullable: true
                properties:
                  name:
                    description: The object's name.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
              vercel:
                description: Run VMs at Vercel Sandbox.
                nullable: true
                properties:
                  projectId:
                    description: The project's id. Immutable.
                    maxLength: 128
                    pattern: ^[-._a-zA-Z0-9]+$
                    type: string
                    x-kubernetes-validations:
                    - message: is immutable
                      rule: self == oldSelf
                  region:
                    description: >-
                      The region for VMs made from an image, such as `sfo1`. A fork stays in its
                      golden's.
                    maxLength: 32
                    nullable: true
                    pattern: ^[-._a-zA-Z0-9]+$
                    type: string
                  sessionLimit:
                    description: "The longest session that the plan allows: `24h` by default, `45m` on Hobby."
                    maxLength: 24
                    nullable: true
                    pattern: ^[1-9][0-9]{0,4}[smhd]([0-9]{1,5}[smh])*$
                    type: string
                  teamId:
                    description: The team's id. Immutable.
                    maxLength: 128
                    pattern: ^[-._a-zA-Z0-9]+$
                    type: string
                    x-kubernetes-validations:
                    - message: is immutable
                      rule: self == oldSelf
                required:
                - projectId
                - teamId
                type: object
            required:
            - installationId
            - namespaceSelector
            type: object
            x-kubernetes-validations:
            - message: "set exactly one vendor: blaxel, boxcompute, docker, e2b, runtime, vercel"
              rule: "[has(self.blaxel), has(self.boxcompute), has(self.docker), has(self.e2b), has(self.runtime), has(self.vercel)].exists_one(set, set)"
            - message: the vendor is immutable; make another Provider
              rule: "[has(self.blaxel), has(self.boxcompute), has(self.docker), has(self.e2b), has(self.runtime), has(self.vercel)] == [has(oldSelf.blaxel), has(oldSelf.boxcompute), has(oldSelf.docker), has(oldSelf.e2b), has(oldSelf.runtime), has(oldSelf.vercel)]"
            - fieldPath: .credentialsSecretRef
              message: is required for a hosted vendor, and docker takes none
              rule: has(self.docker) != has(self.credentialsSecretRef)
            - fieldPath: .endpoint
              message: must be a unix:// socket for docker, and an https:// address for a hosted vendor
              rule: "!has(self.endpoint) || self.endpoint.matches(has(self.docker) ? '^unix:///.' : '^https?://.')"
          status:
            default: {}
            description: How the account stands.
            nullable: true
            properties:
              account:
                description: The vendor and the account at it.
                nullable: true
                type: string
              capabilities:
                description: What the vendor can do.
                items:
                  enum:
                  - Snapshots
                  - Leases
                  - StableUrl
                  - Regions
                  - EgressLists
                  - Brokering
                  - Previews
                  - Pause
                  - WakeOnTraffic
                  type: string
                type: array
              conditions:
                description: "`Ready` is always there. `Reconciling` or `Stalled` is there while it is false."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                default: -1
                description: >-
                  The generation of the spec that this status describes, or -1 before the first
                  look.
                format: int64
                type: integer
              phase:
                description: The state in a word, for people.
                enum:
                - Ready
                - Unavailable
                - Retired
                - null
                nullable: true
                type: string
              vms:
                description: This installation's VMs in the account, as last listed.
                nullable: true
                properties:
                  orphans:
                    description: >-
                      Those that no object claims, such as retained ones. They are never deleted
                      unasked.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  running:
                    description: Those that are not stopped.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  total:
                    description: All of them, goldens included.
                    format: uint32
                    minimum: 0.0
                    type: integer
                required:
                - orphans
                - running
                - total
                type: object
            type: object
        required:
        - spec
        title: Provider
        type: object
        x-kubernetes-validations:
        - fieldPath: .spec.successorRef
          message: a Provider cannot succeed itself
          rule: "!has(self.spec.successorRef) || self.spec.successorRef.name != self.metadata.name"
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: goldenimages.sandyard.dev
spec:
  group: sandyard.dev
  names:
    categories:
    - sandyard
    kind: GoldenImage
    plural: goldenimages
    shortNames:
    - golden
    singular: goldenimage
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.providerRef.name
      name: Provider
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.currentRevision
      name: Revision
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A verified disk to fork workspaces from. Each build is a numbered revision.
        properties:
          spec:
            description: >-
              How the disk is made and checked. An edit builds the next revision while the
              last one serves.
            properties:
              checks:
                description: >-
                  Run in a trial fork, without the build's variables. A revision is published
                  only if all pass.
                items:
                  description: A shell script, run in `/workspace`. It stops at the first command that fails.
                  properties:
                    name:
                      description: Names the step in status and logs.
                      maxLength: 63
                      minLength: 1
                      type: string
                    run:
                      description: The script. It runs in bash, or in sh where the image has no bash.
                      maxLength: 65536
                      minLength: 1
                      type: string
                  required:
                  - name
                  - run
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              keep:
                description: |-
                  Hidden files in the home folder that a promotion carries, such as `~/.config/nvim`, beyond
                  toolchains, caches and shell set-up.
                items:
                  maxLength: 512
                  pattern: ^~?(/(\.?[^./\x00-\x1f]|\.\.[^/\x00-\x1f])[^/\x00-\x1f]*)+/?$
                  type: string
                maxItems: 128
                type: array
                x-kubernetes-validations:
                - message: each must start with ~/
                  rule: self.all(path, path.startsWith('~/'))
              providerRef:
                description: The Provider at which it is built and kept.
                properties:
                  name:
                    description: The object's name.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
              rebuildSchedule:
                description: When to make the next revision although the spec has not changed.
                nullable: true
                properties:
                  cron:
                    description: Five fields, such as `0 4 * * *`, or a word such as `@daily`.
                    maxLength: 256
                    minLength: 1
                    type: string
                  timeZone:
                    description: An IANA name, such as `Europe/Berlin`. `UTC` by default.
                    maxLength: 64
                    minLength: 1
                    nullable: true
                    type: string
                required:
                - cron
                type: object
              regions:
                description: |-
                  Build one golden in each. A revision is published once all have passed their checks. The
                  first is for Workspaces that name no region. The Provider's own region if unset.
                items:
                  description: A vendor's name for a region, such as `sfo1`.
                  maxLength: 32
                  pattern: ^[-._a-zA-Z0-9]+$
                  type: string
                maxItems: 20
                type: array
                x-kubernetes-list-type: set
              revisionHistoryLimit:
                description: |-
                  How many revisions to keep besides the current one: 2 by default. Those that an Environment
                  pins or a Workspace was forked from are kept as well.
                format: uint32
                maximum: 32.0
                minimum: 0.0
                nullable: true
                type: integer
              scrub:
                description: |-
                  Files and folders to remove before the snapshot, on top of what a promotion always drops.
                  Each is a literal path from `/` or `~/`. Of a link, only the link is removed.
                items:
                  maxLength: 512
                  pattern: ^~?(/(\.?[^./\x00-\x1f]|\.\.[^/\x00-\x1f])[^/\x00-\x1f]*)+/?$
                  type: string
                maxItems: 128
                type: array
              source:
                description: What the disk is made from.
                properties:
                  build:
                    description: Boot an image, check out a repository and run steps.
                    nullable: true
                    properties:
                      env:
                        description: >-
                          Variables for the steps only. A build fails if it leaves a Secret's value on
                          the disk.
                        items:
                          description: One environment variable.
                          properties:
                            name:
                              description: The variable's name.
                              maxLength: 253
                              pattern: ^[-._a-zA-Z][-._a-zA-Z0-9]*$
                              type: string
                            value:
                              description: "Its value, taken literally: `$(NAME)` is not expanded."
                              maxLength: 65536
                              nullable: true
                              type: string
                            valueFrom:
                              description: Where to read the value.
                              nullable: true
                              properties:
                                configMapKeyRef:
                                  description: A key of a ConfigMap in this namespace.
                                  nullable: true
                                  properties:
                                    key:
                                      description: The key to read.
                                      maxLength: 253
                                      pattern: ^[-._a-zA-Z0-9]+$
                                      type: string
                                    name:
                                      description: The object's name.
                                      maxLength: 253
                                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                      type: string
                                    optional:
                                      description: Leave the variable out, rather than wait, if the object or the key is missing.
                                      nullable: true
                                      type: boolean
                                  required:
                                  - key
                                  - name
                                  type: object
                                secretKeyRef:
                                  description: A key of a Secret in this namespace.
                                  nullable: true
                                  properties:
                                    key:
                                      description: The key to read.
                                      maxLength: 253
                                      pattern: ^[-._a-zA-Z0-9]+$
                                      type: string
                                    name:
                                      description: The object's name.
                                      maxLength: 253
                                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                      type: string
                                    optional:
                                      description: Leave the variable out, rather than wait, if the object or the key is missing.
                                      nullable: true
                                      type: boolean
                                  required:
                                  - key
                                  - name
                                  type: object
                              type: object
                              x-kubernetes-validations:
                              - message: set exactly one of secretKeyRef and configMapKeyRef
                                rule: has(self.secretKeyRef) != has(self.configMapKeyRef)
                          required:
                          - name
                          type: object
                          x-kubernetes-validations:
                          - message: set value or valueFrom, not both
                            rule: "!(has(self.value) && has(self.valueFrom))"
                        maxItems: 256
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      envFrom:
                        description: >-
                          Secrets and ConfigMaps whose keys become variables, for the steps only. `env`
                          wins over them.
                        items:
                          description: A variable for each key of a Secret or ConfigMap.
                          properties:
                            configMapRef:
                              description: A ConfigMap in this namespace.
                              nullable: true
                              properties:
                                name:
                                  description: The object's name.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                  type: string
                                optional:
                                  description: Go on without it, rather than wait, if the object is missing.
                                  nullable: true
                                  type: boolean
                              required:
                              - name
                              type: object
                            prefix:
                              description: Put in front of each key.
                              maxLength: 63
                              nullable: true
                              pattern: ^[-._a-zA-Z][-._a-zA-Z0-9]*$
                              type: string
                            secretRef:
                              description: A Secret in this namespace.
                              nullable: true
                              properties:
                                name:
                                  description: The object's name.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                  type: string
                                optional:
                                  description: Go on without it, rather than wait, if the object is missing.
                                  nullable: true
                                  type: boolean
                              required:
                              - name
                              type: object
                          type: object
                          x-kubernetes-validations:
                          - message: set exactly one of secretRef and configMapRef
                            rule: has(self.secretRef) != has(self.configMapRef)
                        maxItems: 32
                        type: array
                      image:
                        description: >-
                          A name from the Provider's `images`, or the vendor's own reference. The
                          vendor's default if unset.
                        maxLength: 255
                        nullable: true
                        pattern: ^[a-zA-Z0-9][-a-zA-Z0-9._/:@]*$
                        type: string
                      repository:
                        description: Checked out before the steps.
                        nullable: true
                        properties:
                          ref:
                            description: A branch, tag or full commit id. The repository's default branch if unset.
                            maxLength: 255
                            nullable: true
                            pattern: ^[^-+\s~^:?*\[\\][^\s~^:?*\[\\]*$
                            type: string
                          secretRef:
                            description: |-
                              A Secret in this namespace. For HTTPS it holds `token`, or `username` and `password`; for
                              SSH, `identity` and `known_hosts`. It is used for the checkout alone and never put on a disk.
                            nullable: true
                            properties:
                              name:
                                description: The object's name.
                                maxLength: 253
                                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                type: string
                            required:
                            - name
                            type: object
                          url:
                            description: >-
                              An `https://`, `ssh://` or `user@host:path` address, or any other that the VM's
                              git can reach.
                            maxLength: 2048
                            minLength: 1
                            pattern: ^[^-\s]\S*$
                            type: string
                            x-kubernetes-validations:
                            - message: must not hold credentials, which would be saved on the VM's disk; use secretRef
                              rule: "!self.matches('^(https?://[^/]*|[a-z+]+://[^/]*:[^/]*)@')"
                        required:
                        - url
                        type: object
                      resources:
                        description: The builder's size, which forks inherit unless their Environment sets one.
                        nullable: true
                        properties:
                          cpu:
                            description: CPUs, such as `8` or `500m`.
                            maxLength: 24
                            nullable: true
                            pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: must be at least 10m
                              rule: "!isQuantity(string(self)) || quantity(string(self)).compareTo(quantity('10m')) >= 0"
                          memory:
                            description: Memory, such as `16Gi`.
                            maxLength: 24
                            nullable: true
                            pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: must be at least 16Mi; a number without a unit means bytes
                              rule: "!isQuantity(string(self)) || quantity(string(self)).compareTo(quantity('16Mi')) >= 0"
                        type: object
                      steps:
                        description: Run in order.
                        items:
                          description: A shell script, run in `/workspace`. It stops at the first command that fails.
                          properties:
                            name:
                              description: Names the step in status and logs.
                              maxLength: 63
                              minLength: 1
                              type: string
                            run:
                              description: The script. It runs in bash, or in sh where the image has no bash.
                              maxLength: 65536
                              minLength: 1
                              type: string
                          required:
                          - name
                          - run
                          type: object
                        maxItems: 64
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      timeout:
                        description: "How long the checkout and steps may take, and then the checks: `20m` by default."
                        maxLength: 24
                        nullable: true
                        pattern: ^[1-9][0-9]{0,4}[smhd]([0-9]{1,5}[smh])*$
                        type: string
                    type: object
                  workspaceRef:
                    description: |-
                      Promote a Workspace in this namespace: copy its disk and scrub the copy. It is stopped for a
                      moment, and comes back as it was. This needs the verb `connect` on it.
                    nullable: true
                    properties:
                      name:
                        description: The object's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                type: object
                x-kubernetes-validations:
                - message: set exactly one of build and workspaceRef
                  rule: has(self.build) != has(self.workspaceRef)
              suspend:
                description: Start no further build. Published revisions go on serving.
                nullable: true
                type: boolean
            required:
            - providerRef
            - source
            type: object
            x-kubernetes-validations:
            - fieldPath: .regions
              message: a promoted disk cannot leave its Workspace's region
              rule: has(self.source.build) || !has(self.regions) || size(self.regions) == 0
            - fieldPath: .keep
              message: is for a promotion; a build keeps its home folder
              rule: has(self.source.workspaceRef) || !has(self.keep) || size(self.keep) == 0
          status:
            default: {}
            description: The revisions, and the build under way.
            nullable: true
            properties:
              conditions:
                description: "`Ready` is always there. `Reconciling` or `Stalled` is there while it is false."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              currentRevision:
                description: The newest published revision, which new Workspaces fork.
                format: uint32
                minimum: 0.0
                nullable: true
                type: integer
              failure:
                description: Why the latest build failed.
                nullable: true
                properties:
                  count:
                    description: How many times in a row it has failed with these inputs.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  inputs:
                    description: >-
                      A fingerprint of the inputs that failed. When they change, it is tried again at
                      once.
                    type: string
                  message:
                    description: The cause and the cure.
                    type: string
                  output:
                    description: The end of its output, with the values of Secrets redacted.
                    nullable: true
                    type: string
                  reason:
                    description: The reason, as in the conditions.
                    type: string
                  retryAt:
                    description: When it is tried again if nothing changes first.
                    format: date-time
                    nullable: true
                    type: string
                  step:
                    description: The step or check that failed.
                    nullable: true
                    type: string
                required:
                - count
                - inputs
                - message
                - reason
                type: object
              handled:
                description: The action annotations that were last acted upon.
                properties:
                  rebuild:
                    description: Of `sandyard.dev/rebuild`, on a GoldenImage.
                    nullable: true
                    type: string
                  restart:
                    description: Of `sandyard.dev/restart`, on a Workspace.
                    nullable: true
                    type: string
                  retry:
                    description: Of `sandyard.dev/retry`.
                    nullable: true
                    type: string
                type: object
              latestRevision:
                description: The highest number that a revision has had.
                format: uint32
                minimum: 0.0
                nullable: true
                type: integer
              nextRebuild:
                description: When `rebuildSchedule` next begins a revision.
                format: date-time
                nullable: true
                type: string
              observedGeneration:
                default: -1
                description: >-
                  The generation of the spec that this status describes, or -1 before the first
                  look.
                format: int64
                type: integer
              operation:
                description: The work under way.
                nullable: true
                properties:
                  lastError:
                    description: Why its last attempt did not succeed.
                    nullable: true
                    type: string
                  since:
                    description: When this step began.
                    format: date-time
                    type: string
                  step:
                    description: What is being done or waited for.
                    type: string
                required:
                - since
                - step
                type: object
              phase:
                description: The state in a word, for people.
                enum:
                - Pending
                - Building
                - Snapshotting
                - Verifying
                - Ready
                - Failed
                - Archived
                - null
                nullable: true
                type: string
              revisions:
                description: The revisions that exist, oldest first.
                items:
                  properties:
                    disks:
                      description: One for each region. There is always at least one.
                      items:
                        description: A revision in one region.
                        properties:
                          builder:
                            description: The VM in which it was built. Once stopped, it is the golden.
                            properties:
                              account:
                                description: >-
                                  The vendor account and installation that hold it. Any Provider for the same
                                  ones can serve it.
                                type: string
                              activeAt:
                                description: When it was last known to be in use, in this boot.
                                format: date-time
                                nullable: true
                                type: string
                              barrier:
                                description: What was noted before stopping it for a snapshot.
                                nullable: true
                                properties:
                                  boot:
                                    description: The boot whose disk the snapshot must hold.
                                    type: string
                                  previousSnapshot:
                                    description: The snapshot that was current before the stop, and so is not the one.
                                    nullable: true
                                    type: string
                                  since:
                                    description: When this was noted.
                                    format: date-time
                                    type: string
                                required:
                                - boot
                                - since
                                type: object
                              boot:
                                description: "Tells its latest boot from the others: the vendor's id for it, if there is one."
                                nullable: true
                                type: string
                              booted:
                                description: This boot's checkout and steps have succeeded.
                                type: boolean
                              config:
                                description: >-
                                  A fingerprint of the config that its agent was sent in this boot. No secret
                                  value goes into it.
                                nullable: true
                                type: string
                              cpu:
                                description: Its CPUs, unless unlimited.
                                maxLength: 24
                                nullable: true
                                pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                                x-kubernetes-int-or-string: true
                              expiresAt:
                                description: When the vendor's plan will delete it, files and all.
                                format: date-time
                                nullable: true
                                type: string
                              forkedFrom:
                                description: The golden's snapshot from which it was forked.
                                nullable: true
                                type: string
                              id:
                                description: The vendor's id for it. Unset until it is known to exist.
                                nullable: true
                                type: string
                              image:
                                description: The image under it, as the vendor names it.
                                nullable: true
                                type: string
                              lockedOutSince:
                                description: >-
                                  Since when the vendor has refused it an address, because it has one that is not
                                  on record.
                                format: date-time
                                nullable: true
                                type: string
                              memory:
                                description: Its memory, unless unlimited.
                                maxLength: 24
                                nullable: true
                                pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                                x-kubernetes-int-or-string: true
                              network:
                                description: >-
                                  A fingerprint of its firewall's rules, unless they are to let everything out
                                  unchanged.
                                nullable: true
                                type: string
                              provider:
                                description: The Provider through which it was last reached.
                                type: string
                              region:
                                description: Its region, where the vendor has them.
                                nullable: true
                                type: string
                              restart:
                                description: A boot that has to be followed by another, for a restart or after a promotion.
                                nullable: true
                                type: string
                              route:
                                description: What it takes to replace `url`, at a vendor whose addresses expire.
                                nullable: true
                                properties:
                                  expiresAt:
                                    description: When it stops working.
                                    format: date-time
                                    type: string
                                  id:
                                    description: The vendor's id for the address.
                                    type: string
                                required:
                                - expiresAt
                                - id
                                type: object
                              since:
                                description: When its latest boot was first seen.
                                format: date-time
                                nullable: true
                                type: string
                              snapshot:
                                description: The snapshot that passed the barrier.
                                nullable: true
                                type: string
                              standing:
                                description: How it came to be this object's, which decides what a failure may do to it.
                                enum:
                                - Fresh
                                - Found
                                - TakenBack
                                - Served
                                - null
                                nullable: true
                                type: string
                              state:
                                description: What it was doing. `Running` means that its agent answered.
                                enum:
                                - Starting
                                - Running
                                - Stopping
                                - Stopped
                                - null
                                nullable: true
                                type: string
                              unansweredCreate:
                                description: When a create was last sent that got no clear answer, and so may still land.
                                format: date-time
                                nullable: true
                                type: string
                              url:
                                description: Where its agent listens.
                                nullable: true
                                type: string
                            required:
                            - account
                            - provider
                            type: object
                          region:
                            description: The region that was asked for, if one was.
                            nullable: true
                            type: string
                          trial:
                            description: The fork in which its checks run, until it has been deleted.
                            nullable: true
                            properties:
                              account:
                                description: >-
                                  The vendor account and installation that hold it. Any Provider for the same
                                  ones can serve it.
                                type: string
                              activeAt:
                                description: When it was last known to be in use, in this boot.
                                format: date-time
                                nullable: true
                                type: string
                              barrier:
                                description: What was noted before stopping it for a snapshot.
                                nullable: true
                                properties:
                                  boot:
                                    description: The boot whose disk the snapshot must hold.
                                    type: string
                                  previousSnapshot:
                                    description: The snapshot that was current before the stop, and so is not the one.
                                    nullable: true
                                    type: string
                                  since:
                                    description: When this was noted.
                                    format: date-time
                                    type: string
                                required:
                                - boot
                                - since
                                type: object
                              boot:
                                description: "Tells its latest boot from the others: the vendor's id for it, if there is one."
                                nullable: true
                                type: string
                              booted:
                                description: This boot's checkout and steps have succeeded.
                                type: boolean
                              config:
                                description: >-
                                  A fingerprint of the config that its agent was sent in this boot. No secret
                                  value goes into it.
                                nullable: true
                                type: string
                              cpu:
                                description: Its CPUs, unless unlimited.
                                maxLength: 24
                                nullable: true
                                pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                                x-kubernetes-int-or-string: true
                              expiresAt:
                                description: When the vendor's plan will delete it, files and all.
                                format: date-time
                                nullable: true
                                type: string
                              forkedFrom:
                                description: The golden's snapshot from which it was forked.
                                nullable: true
                                type: string
                              id:
                                description: The vendor's id for it. Unset until it is known to exist.
                                nullable: true
                                type: string
                              image:
                                description: The image under it, as the vendor names it.
                                nullable: true
                                type: string
                              lockedOutSince:
                                description: >-
                                  Since when the vendor has refused it an address, because it has one that is not
                                  on record.
                                format: date-time
                                nullable: true
                                type: string
                              memory:
                                description: Its memory, unless unlimited.
                                maxLength: 24
                                nullable: true
                                pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                                x-kubernetes-int-or-string: true
                              network:
                                description: >-
                                  A fingerprint of its firewall's rules, unless they are to let everything out
                                  unchanged.
                                nullable: true
                                type: string
                              provider:
                                description: The Provider through which it was last reached.
                                type: string
                              region:
                                description: Its region, where the vendor has them.
                                nullable: true
                                type: string
                              restart:
                                description: A boot that has to be followed by another, for a restart or after a promotion.
                                nullable: true
                                type: string
                              route:
                                description: What it takes to replace `url`, at a vendor whose addresses expire.
                                nullable: true
                                properties:
                                  expiresAt:
                                    description: When it stops working.
                                    format: date-time
                                    type: string
                                  id:
                                    description: The vendor's id for the address.
                                    type: string
                                required:
                                - expiresAt
                                - id
                                type: object
                              since:
                                description: When its latest boot was first seen.
                                format: date-time
                                nullable: true
                                type: string
                              snapshot:
                                description: The snapshot that passed the barrier.
                                nullable: true
                                type: string
                              standing:
                                description: How it came to be this object's, which decides what a failure may do to it.
                                enum:
                                - Fresh
                                - Found
                                - TakenBack
                                - Served
                                - null
                                nullable: true
                                type: string
                              state:
                                description: What it was doing. `Running` means that its agent answered.
                                enum:
                                - Starting
                                - Running
                                - Stopping
                                - Stopped
                                - null
                                nullable: true
                                type: string
                              unansweredCreate:
                                description: When a create was last sent that got no clear answer, and so may still land.
                                format: date-time
                                nullable: true
                                type: string
                              url:
                                description: Where its agent listens.
                                nullable: true
                                type: string
                            required:
                            - account
                            - provider
                            type: object
                          verifiedAt:
                            description: When it passed its checks.
                            format: date-time
                            nullable: true
                            type: string
                        required:
                        - builder
                        type: object
                      type: array
                    number:
                      description: Counts up from 1.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    phase:
                      description: >-
                        Only a `Ready` revision is forked. A `Failed` one's VMs are kept, stopped, as
                        evidence.
                      enum:
                      - Building
                      - Snapshotting
                      - Verifying
                      - Ready
                      - Failed
                      - Deleting
                      type: string
                    promotedFrom:
                      description: The Workspace whose disk it is a copy of.
                      nullable: true
                      type: string
                    provenance:
                      description: What went into it, once its checks have passed.
                      nullable: true
                      properties:
                        checks:
                          description: How long each check took, likewise.
                          items:
                            properties:
                              millis:
                                description: How long it took, in milliseconds.
                                format: uint32
                                minimum: 0.0
                                type: integer
                              name:
                                description: The step's name.
                                type: string
                            required:
                            - millis
                            - name
                            type: object
                          type: array
                        commit:
                          description: The commit that is checked out.
                          nullable: true
                          type: string
                        dropped:
                          description: "What the scrub removed: the first 100 paths."
                          items:
                            type: string
                          type: array
                        image:
                          description: The image under it, with its digest.
                          nullable: true
                          type: string
                        steps:
                          description: How long each step took, in the slowest region.
                          items:
                            properties:
                              millis:
                                description: How long it took, in milliseconds.
                                format: uint32
                                minimum: 0.0
                                type: integer
                              name:
                                description: The step's name.
                                type: string
                            required:
                            - millis
                            - name
                            type: object
                          type: array
                      type: object
                    publishedAt:
                      description: When it was published.
                      format: date-time
                      nullable: true
                      type: string
                    recipe:
                      description: A fingerprint of the spec from which it was built.
                      type: string
                    startedAt:
                      description: When its build began.
                      format: date-time
                      type: string
                    tainted:
                      description: It failed with secrets on its disks, which are therefore not kept as evidence.
                      type: boolean
                  required:
                  - disks
                  - number
                  - phase
                  - recipe
                  - startedAt
                  type: object
                type: array
            type: object
        required:
        - spec
        title: GoldenImage
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: environments.sandyard.dev
spec:
  group: sandyard.dev
  names:
    categories:
    - sandyard
    kind: Environment
    plural: environments
    shortNames:
    - senv
    singular: environment
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.provider
      name: Provider
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.revision
      name: Revision
      type: integer
    - jsonPath: .status.workspaces.total
      name: Workspaces
      type: integer
    - jsonPath: .status.workspaces.running
      name: Running
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The template for Workspaces. Its deletion waits for them.
        properties:
          spec:
            description: What its Workspaces are made from and boot with.
            properties:
              egress:
                description: >-
                  What its Workspaces may reach. Everything if unset. An edit applies to running
                  ones too.
                nullable: true
                properties:
                  allow:
                    description: |-
                      The only hosts that may be reached, such as `github.com` or `*.npmjs.org`. `[]` means no
                      network. The repository's host and brokered hosts have to be listed like any other.
                    items:
                      maxLength: 253
                      pattern: ^(\*\.)?([a-z0-9]([-a-z0-9]*[a-z0-9])?\.)*[a-z]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    maxItems: 256
                    type: array
                required:
                - allow
                type: object
              env:
                description: >-
                  Variables for everything that runs in a Workspace. They are held in its memory
                  only.
                items:
                  description: One environment variable.
                  properties:
                    name:
                      description: The variable's name.
                      maxLength: 253
                      pattern: ^[-._a-zA-Z][-._a-zA-Z0-9]*$
                      type: string
                    value:
                      description: "Its value, taken literally: `$(NAME)` is not expanded."
                      maxLength: 65536
                      nullable: true
                      type: string
                    valueFrom:
                      description: Where to read the value.
                      nullable: true
                      properties:
                        configMapKeyRef:
                          description: A key of a ConfigMap in this namespace.
                          nullable: true
                          properties:
                            key:
                              description: The key to read.
                              maxLength: 253
                              pattern: ^[-._a-zA-Z0-9]+$
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                              type: string
                            optional:
                              description: Leave the variable out, rather than wait, if the object or the key is missing.
                              nullable: true
                              type: boolean
                          required:
                          - key
                          - name
                          type: object
                        secretKeyRef:
                          description: A key of a Secret in this namespace.
                          nullable: true
                          properties:
                            key:
                              description: The key to read.
                              maxLength: 253
                              pattern: ^[-._a-zA-Z0-9]+$
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                              type: string
                            optional:
                              description: Leave the variable out, rather than wait, if the object or the key is missing.
                              nullable: true
                              type: boolean
                          required:
                          - key
                          - name
                          type: object
                      type: object
                      x-kubernetes-validations:
                      - message: set exactly one of secretKeyRef and configMapKeyRef
                        rule: has(self.secretKeyRef) != has(self.configMapKeyRef)
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: set value or valueFrom, not both
                    rule: "!(has(self.value) && has(self.valueFrom))"
                maxItems: 256
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              envFrom:
                description: Secrets and ConfigMaps whose keys become variables. `env` wins over them.
                items:
                  description: A variable for each key of a Secret or ConfigMap.
                  properties:
                    configMapRef:
                      description: A ConfigMap in this namespace.
                      nullable: true
                      properties:
                        name:
                          description: The object's name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        optional:
                          description: Go on without it, rather than wait, if the object is missing.
                          nullable: true
                          type: boolean
                      required:
                      - name
                      type: object
                    prefix:
                      description: Put in front of each key.
                      maxLength: 63
                      nullable: true
                      pattern: ^[-._a-zA-Z][-._a-zA-Z0-9]*$
                      type: string
                    secretRef:
                      description: A Secret in this namespace.
                      nullable: true
                      properties:
                        name:
                          description: The object's name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        optional:
                          description: Go on without it, rather than wait, if the object is missing.
                          nullable: true
                          type: boolean
                      required:
                      - name
                      type: object
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of secretRef and configMapRef
                    rule: has(self.secretRef) != has(self.configMapRef)
                maxItems: 32
                type: array
              idleTimeout:
                description: "How long an `OnDemand` Workspace stays up with nobody using it and no task running: `4h` by default."
                maxLength: 24
                nullable: true
                pattern: ^[1-9][0-9]{0,4}[smhd]([0-9]{1,5}[smh])*$
                type: string
              onBoot:
                description: >-
                  Run in order at each boot, after the checkout. A Workspace is Ready once all
                  have succeeded.
                items:
                  description: A shell script, run in `/workspace`. It stops at the first command that fails.
                  properties:
                    name:
                      description: Names the step in status and logs.
                      maxLength: 63
                      minLength: 1
                      type: string
                    run:
                      description: The script. It runs in bash, or in sh where the image has no bash.
                      maxLength: 65536
                      minLength: 1
                      type: string
                  required:
                  - name
                  - run
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              providerRef:
                description: Where new Workspaces are made. Existing ones stay where they are.
                properties:
                  name:
                    description: The object's name.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
              repository:
                description: Checked out once, at a Workspace's first boot.
                nullable: true
                properties:
                  ref:
                    description: A branch, tag or full commit id. The repository's default branch if unset.
                    maxLength: 255
                    nullable: true
                    pattern: ^[^-+\s~^:?*\[\\][^\s~^:?*\[\\]*$
                    type: string
                  secretRef:
                    description: |-
                      A Secret in this namespace. For HTTPS it holds `token`, or `username` and `password`; for
                      SSH, `identity` and `known_hosts`. It is used for the checkout alone and never put on a disk.
                    nullable: true
                    properties:
                      name:
                        description: The object's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                  url:
                    description: >-
                      An `https://`, `ssh://` or `user@host:path` address, or any other that the VM's
                      git can reach.
                    maxLength: 2048
                    minLength: 1
                    pattern: ^[^-\s]\S*$
                    type: string
                    x-kubernetes-validations:
                    - message: must not hold credentials, which would be saved on the VM's disk; use secretRef
                      rule: "!self.matches('^(https?://[^/]*|[a-z+]+://[^/]*:[^/]*)@')"
                required:
                - url
                type: object
              resources:
                description: A new Workspace's size. The golden's or the vendor's if unset.
                nullable: true
                properties:
                  cpu:
                    description: CPUs, such as `8` or `500m`.
                    maxLength: 24
                    nullable: true
                    pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be at least 10m
                      rule: "!isQuantity(string(self)) || quantity(string(self)).compareTo(quantity('10m')) >= 0"
                  memory:
                    description: Memory, such as `16Gi`.
                    maxLength: 24
                    nullable: true
                    pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be at least 16Mi; a number without a unit means bytes
                      rule: "!isQuantity(string(self)) || quantity(string(self)).compareTo(quantity('16Mi')) >= 0"
                type: object
              services:
                description: >-
                  Started after `onBoot`, and started again whenever they end. At most four may
                  have a port.
                items:
                  description: A long-running command, such as a development server.
                  properties:
                    name:
                      description: Names it in logs, and in the scope `preview:NAME`.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    port:
                      description: Where it listens, which it is told as `PORT`. This gives it a preview.
                      format: uint16
                      maximum: 65535.0
                      minimum: 1.0
                      nullable: true
                      type: integer
                      x-kubernetes-validations:
                      - message: 7373 to 7377 are the agent's own
                        rule: self < 7373 || self > 7377
                    public:
                      description: Open its preview to anyone who knows the address.
                      nullable: true
                      type: boolean
                    run:
                      description: A shell script that stays in the foreground, run in `/workspace`.
                      maxLength: 65536
                      minLength: 1
                      type: string
                  required:
                  - name
                  - run
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .public
                    message: needs a port
                    rule: has(self.port) || !has(self.public) || !self.public
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                x-kubernetes-validations:
                - message: at most four services may have a port
                  rule: self.filter(service, has(service.port)).size() <= 4
              sleepMode:
                description: |-
                  `Stop` ends every process and keeps the files. `Pause` keeps memory too, secrets included, at
                  the vendor. The vendor's own way if unset.
                enum:
                - Stop
                - Pause
                - null
                nullable: true
                type: string
              source:
                description: What a new Workspace's disk starts as. The vendor's default image if unset.
                nullable: true
                properties:
                  goldenImageRef:
                    description: Fork a GoldenImage in this namespace.
                    nullable: true
                    properties:
                      name:
                        description: The GoldenImage's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                      revision:
                        description: Pins one revision. The current one if unset.
                        format: uint32
                        maximum: 1000000000.0
                        minimum: 1.0
                        nullable: true
                        type: integer
                    required:
                    - name
                    type: object
                  image:
                    description: "Boot an image: a name from the Provider's `images`, or the vendor's own reference."
                    maxLength: 255
                    nullable: true
                    pattern: ^[a-zA-Z0-9][-a-zA-Z0-9._/:@]*$
                    type: string
                type: object
                x-kubernetes-validations:
                - message: set exactly one of goldenImageRef and image
                  rule: has(self.goldenImageRef) != has(self.image)
              wakeOnTraffic:
                description: |-
                  Let any request to a sleeping `OnDemand` Workspace's address wake it, whoever sends it. This
                  implies `Pause`.
                nullable: true
                type: boolean
              workspaceDefaults:
                description: For Workspaces that leave these fields unset.
                nullable: true
                properties:
                  deletionPolicy:
                    description: What deleting a Workspace does to its VM.
                    enum:
                    - Delete
                    - Retain
                    - null
                    nullable: true
                    type: string
                type: object
            required:
            - providerRef
            type: object
            x-kubernetes-validations:
            - fieldPath: .wakeOnTraffic
              message: "needs sleepMode: Pause, since a stopped VM has nothing running to answer"
              rule: "!has(self.wakeOnTraffic) || !self.wakeOnTraffic || !has(self.sleepMode) || self.sleepMode == 'Pause'"
          status:
            default: {}
            description: What a new Workspace would get.
            nullable: true
            properties:
              conditions:
                description: "`Ready` is always there. `Reconciling` or `Stalled` is there while it is false."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              movedFrom:
                description: The Provider in the spec, if it was retired and `provider` has taken over.
                nullable: true
                type: string
              observedGeneration:
                default: -1
                description: >-
                  The generation of the spec that this status describes, or -1 before the first
                  look.
                format: int64
                type: integer
              phase:
                description: The state in a word, for people.
                enum:
                - Pending
                - Ready
                - Archived
                - null
                nullable: true
                type: string
              provider:
                description: "The Provider at which new Workspaces are made: the one in the spec, or its successor."
                nullable: true
                type: string
              revision:
                description: The golden's revision that new Workspaces fork.
                format: uint32
                minimum: 0.0
                nullable: true
                type: integer
              workspaces:
                description: Its Workspaces.
                nullable: true
                properties:
                  failed:
                    description: Those in the phase `Failed`.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  running:
                    description: Those in the phase `Running`.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  total:
                    description: All of them.
                    format: uint32
                    minimum: 0.0
                    type: integer
                required:
                - failed
                - running
                - total
                type: object
            type: object
        required:
        - spec
        title: Environment
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workspaces.sandyard.dev
spec:
  group: sandyard.dev
  names:
    categories:
    - sandyard
    kind: Workspace
    plural: workspaces
    shortNames:
    - ws
    singular: workspace
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.environmentRef.name
      name: Environment
      type: string
    - jsonPath: .status.provider
      name: Provider
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.revision
      name: Revision
      type: integer
    - jsonPath: .status.vmId
      name: VM
      priority: 1
      type: string
    - jsonPath: .status.url
      name: URL
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          One sandbox VM for a person or a coding agent. Its files last until it is
          deleted.
        properties:
          spec:
            description: Which Environment the VM comes from, and whether it runs.
            properties:
              deletionPolicy:
                description: |-
                  `Delete` destroys the VM and its files with this object. `Retain` stops it and leaves it for
                  the next Workspace of this name. If unset, the Environment's default, or else `Delete`.
                enum:
                - Delete
                - Retain
                - null
                nullable: true
                type: string
              env:
                description: >-
                  Personal variables, which win over the Environment's. They are held in the VM's
                  memory only.
                items:
                  description: One environment variable.
                  properties:
                    name:
                      description: The variable's name.
                      maxLength: 253
                      pattern: ^[-._a-zA-Z][-._a-zA-Z0-9]*$
                      type: string
                    value:
                      description: "Its value, taken literally: `$(NAME)` is not expanded."
                      maxLength: 65536
                      nullable: true
                      type: string
                    valueFrom:
                      description: Where to read the value.
                      nullable: true
                      properties:
                        configMapKeyRef:
                          description: A key of a ConfigMap in this namespace.
                          nullable: true
                          properties:
                            key:
                              description: The key to read.
                              maxLength: 253
                              pattern: ^[-._a-zA-Z0-9]+$
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                              type: string
                            optional:
                              description: Leave the variable out, rather than wait, if the object or the key is missing.
                              nullable: true
                              type: boolean
                          required:
                          - key
                          - name
                          type: object
                        secretKeyRef:
                          description: A key of a Secret in this namespace.
                          nullable: true
                          properties:
                            key:
                              description: The key to read.
                              maxLength: 253
                              pattern: ^[-._a-zA-Z0-9]+$
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                              type: string
                            optional:
                              description: Leave the variable out, rather than wait, if the object or the key is missing.
                              nullable: true
                              type: boolean
                          required:
                          - key
                          - name
                          type: object
                      type: object
                      x-kubernetes-validations:
                      - message: set exactly one of secretKeyRef and configMapKeyRef
                        rule: has(self.secretKeyRef) != has(self.configMapKeyRef)
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: set value or valueFrom, not both
                    rule: "!(has(self.value) && has(self.valueFrom))"
                maxItems: 256
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              envFrom:
                description: >-
                  Secrets and ConfigMaps whose keys become personal variables. `env` wins over
                  them.
                items:
                  description: A variable for each key of a Secret or ConfigMap.
                  properties:
                    configMapRef:
                      description: A ConfigMap in this namespace.
                      nullable: true
                      properties:
                        name:
                          description: The object's name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        optional:
                          description: Go on without it, rather than wait, if the object is missing.
                          nullable: true
                          type: boolean
                      required:
                      - name
                      type: object
                    prefix:
                      description: Put in front of each key.
                      maxLength: 63
                      nullable: true
                      pattern: ^[-._a-zA-Z][-._a-zA-Z0-9]*$
                      type: string
                    secretRef:
                      description: A Secret in this namespace.
                      nullable: true
                      properties:
                        name:
                          description: The object's name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        optional:
                          description: Go on without it, rather than wait, if the object is missing.
                          nullable: true
                          type: boolean
                      required:
                      - name
                      type: object
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of secretRef and configMapRef
                    rule: has(self.secretRef) != has(self.configMapRef)
                maxItems: 32
                type: array
              environmentRef:
                description: The Environment, in this namespace. Immutable.
                properties:
                  name:
                    description: The object's name.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
                x-kubernetes-validations:
                - message: is immutable
                  rule: self == oldSelf
              owners:
                description: Users and groups that may get in without the verb `connect`.
                items:
                  description: A user or a group, as the API server names them.
                  properties:
                    kind:
                      description: Whether `name` is a user's or a group's.
                      enum:
                      - User
                      - Group
                      type: string
                    name:
                      description: As `kubectl auth whoami` shows it.
                      maxLength: 512
                      minLength: 1
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                maxItems: 64
                type: array
              power:
                description: |-
                  `OnDemand`, the default, boots the VM at creation, stops it once it has been idle for the
                  Environment's `idleTimeout`, and starts it for an AccessRequest with `wake`. `Running` keeps
                  it up. `Stopped` keeps it down. Its files are kept in every case.
                enum:
                - OnDemand
                - Running
                - Stopped
                - null
                nullable: true
                type: string
              ref:
                description: >-
                  The branch, tag or full commit id for the first checkout, in place of the
                  Environment's.
                maxLength: 255
                nullable: true
                pattern: ^[^-+\s~^:?*\[\\][^\s~^:?*\[\\]*$
                type: string
              region:
                description: "Where its VM is made: one of the golden's regions, or any of the vendor's for an image."
                maxLength: 32
                nullable: true
                pattern: ^[-._a-zA-Z0-9]+$
                type: string
              suspend:
                description: "Only observe: the VM is not started, stopped, configured or renewed. Deletion still works."
                nullable: true
                type: boolean
            required:
            - environmentRef
            type: object
          status:
            default: {}
            description: The VM, as last observed.
            nullable: true
            properties:
              capabilities:
                description: What the vendor can do.
                items:
                  enum:
                  - Snapshots
                  - Leases
                  - StableUrl
                  - Regions
                  - EgressLists
                  - Brokering
                  - Previews
                  - Pause
                  - WakeOnTraffic
                  type: string
                type: array
              conditions:
                description: "`Ready` is always there. `Reconciling` or `Stalled` is there while it is false."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              deletionPolicy:
                description: The deletion policy in force.
                enum:
                - Delete
                - Retain
                - null
                nullable: true
                type: string
              failure:
                description: Why the latest boot failed.
                nullable: true
                properties:
                  count:
                    description: How many times in a row it has failed with these inputs.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  inputs:
                    description: >-
                      A fingerprint of the inputs that failed. When they change, it is tried again at
                      once.
                    type: string
                  message:
                    description: The cause and the cure.
                    type: string
                  output:
                    description: The end of its output, with the values of Secrets redacted.
                    nullable: true
                    type: string
                  reason:
                    description: The reason, as in the conditions.
                    type: string
                  retryAt:
                    description: When it is tried again if nothing changes first.
                    format: date-time
                    nullable: true
                    type: string
                  step:
                    description: The step or check that failed.
                    nullable: true
                    type: string
                required:
                - count
                - inputs
                - message
                - reason
                type: object
              handled:
                description: The action annotations that were last acted upon.
                properties:
                  rebuild:
                    description: Of `sandyard.dev/rebuild`, on a GoldenImage.
                    nullable: true
                    type: string
                  restart:
                    description: Of `sandyard.dev/restart`, on a Workspace.
                    nullable: true
                    type: string
                  retry:
                    description: Of `sandyard.dev/retry`.
                    nullable: true
                    type: string
                type: object
              observedGeneration:
                default: -1
                description: >-
                  The generation of the spec that this status describes, or -1 before the first
                  look.
                format: int64
                type: integer
              operation:
                description: The work under way.
                nullable: true
                properties:
                  lastError:
                    description: Why its last attempt did not succeed.
                    nullable: true
                    type: string
                  since:
                    description: When this step began.
                    format: date-time
                    type: string
                  step:
                    description: What is being done or waited for.
                    type: string
                required:
                - since
                - step
                type: object
              phase:
                description: The state in a word, for people.
                enum:
                - Pending
                - Provisioning
                - Running
                - Stopping
                - Stopped
                - Failed
                - Terminating
                - null
                nullable: true
                type: string
              provider:
                description: The Provider that holds the VM.
                nullable: true
                type: string
              revision:
                description: The golden's revision from which the VM was forked.
                format: uint32
                minimum: 0.0
                nullable: true
                type: integer
              sleepMode:
                description: The way of sleeping that is in force.
                enum:
                - Stop
                - Pause
                - null
                nullable: true
                type: string
              sleepsAt:
                description: >-
                  The soonest that an `OnDemand` Workspace will sleep. It is put off then, if the
                  VM has been used.
                format: date-time
                nullable: true
                type: string
              url:
                description: Where the agent serves `/.sandyard/`. It may change at each boot.
                nullable: true
                type: string
              vm:
                description: The VM's image, size and region, and what the operator must remember about it.
                nullable: true
                properties:
                  account:
                    description: >-
                      The vendor account and installation that hold it. Any Provider for the same
                      ones can serve it.
                    type: string
                  activeAt:
                    description: When it was last known to be in use, in this boot.
                    format: date-time
                    nullable: true
                    type: string
                  barrier:
                    description: What was noted before stopping it for a snapshot.
                    nullable: true
                    properties:
                      boot:
                        description: The boot whose disk the snapshot must hold.
                        type: string
                      previousSnapshot:
                        description: The snapshot that was current before the stop, and so is not the one.
                        nullable: true
                        type: string
                      since:
                        description: When this was noted.
                        format: date-time
                        type: string
                    required:
                    - boot
                    - since
                    type: object
                  boot:
                    description: "Tells its latest boot from the others: the vendor's id for it, if there is one."
                    nullable: true
                    type: string
                  booted:
                    description: This boot's checkout and steps have succeeded.
                    type: boolean
                  config:
                    description: >-
                      A fingerprint of the config that its agent was sent in this boot. No secret
                      value goes into it.
                    nullable: true
                    type: string
                  cpu:
                    description: Its CPUs, unless unlimited.
                    maxLength: 24
                    nullable: true
                    pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                    x-kubernetes-int-or-string: true
                  expiresAt:
                    description: When the vendor's plan will delete it, files and all.
                    format: date-time
                    nullable: true
                    type: string
                  forkedFrom:
                    description: The golden's snapshot from which it was forked.
                    nullable: true
                    type: string
                  id:
                    description: The vendor's id for it. Unset until it is known to exist.
                    nullable: true
                    type: string
                  image:
                    description: The image under it, as the vendor names it.
                    nullable: true
                    type: string
                  lockedOutSince:
                    description: >-
                      Since when the vendor has refused it an address, because it has one that is not
                      on record.
                    format: date-time
                    nullable: true
                    type: string
                  memory:
                    description: Its memory, unless unlimited.
                    maxLength: 24
                    nullable: true
                    pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                    x-kubernetes-int-or-string: true
                  network:
                    description: >-
                      A fingerprint of its firewall's rules, unless they are to let everything out
                      unchanged.
                    nullable: true
                    type: string
                  provider:
                    description: The Provider through which it was last reached.
                    type: string
                  region:
                    description: Its region, where the vendor has them.
                    nullable: true
                    type: string
                  restart:
                    description: A boot that has to be followed by another, for a restart or after a promotion.
                    nullable: true
                    type: string
                  route:
                    description: What it takes to replace `url`, at a vendor whose addresses expire.
                    nullable: true
                    properties:
                      expiresAt:
                        description: When it stops working.
                        format: date-time
                        type: string
                      id:
                        description: The vendor's id for the address.
                        type: string
                    required:
                    - expiresAt
                    - id
                    type: object
                  since:
                    description: When its latest boot was first seen.
                    format: date-time
                    nullable: true
                    type: string
                  snapshot:
                    description: The snapshot that passed the barrier.
                    nullable: true
                    type: string
                  standing:
                    description: How it came to be this object's, which decides what a failure may do to it.
                    enum:
                    - Fresh
                    - Found
                    - TakenBack
                    - Served
                    - null
                    nullable: true
                    type: string
                  state:
                    description: What it was doing. `Running` means that its agent answered.
                    enum:
                    - Starting
                    - Running
                    - Stopping
                    - Stopped
                    - null
                    nullable: true
                    type: string
                  unansweredCreate:
                    description: When a create was last sent that got no clear answer, and so may still land.
                    format: date-time
                    nullable: true
                    type: string
                  url:
                    description: Where its agent listens.
                    nullable: true
                    type: string
                required:
                - account
                - provider
                type: object
              vmId:
                description: The vendor's id for the VM.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: Workspace
        type: object
        x-kubernetes-validations:
        - fieldPath: .spec.region
          message: cannot change once the VM exists
          rule: "!has(self.spec.region) || !oldSelf.?status.?vmId.hasValue() || self.spec.region in [oldSelf.spec.?region.orValue(''), oldSelf.?status.?vm.?region.orValue('')]"
    selectableFields:
    - jsonPath: .spec.environmentRef.name
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: accessrequests.sandyard.dev
spec:
  group: sandyard.dev
  names:
    categories:
    - sandyard
    kind: AccessRequest
    plural: accessrequests
    singular: accessrequest
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.workspaceRef.name
      name: Workspace
      type: string
    - jsonPath: .spec.scopes
      name: Scopes
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Asks for a token for one Workspace, or for a GoldenImage's build log. The
          operator answers in status, and removes it when it expires.
        properties:
          spec:
            description: What is asked for, and the key to seal the answer to. Immutable.
            properties:
              asOwner:
                description: |-
                  Ask as one of the Workspace's `owners`: the caller's own user name, or one of their groups.
                  Without it, the caller needs the verb `connect` on the Workspace.
                nullable: true
                properties:
                  kind:
                    description: Whether `name` is a user's or a group's.
                    enum:
                    - User
                    - Group
                    type: string
                  name:
                    description: As `kubectl auth whoami` shows it.
                    maxLength: 512
                    minLength: 1
                    type: string
                required:
                - kind
                - name
                type: object
              goldenImageRef:
                description: |-
                  In its place, a GoldenImage whose builds are to be followed. The caller needs the verb `get`
                  on its `goldenimages/log`, and finds the addresses of its VMs in its status.
                nullable: true
                properties:
                  name:
                    description: The object's name.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
              publicKey:
                description: >-
                  An X25519 public key made for this request alone, in base64. The answer is
                  sealed to it.
                maxLength: 46
                pattern: ^[A-Za-z0-9+/]{43}=\s*$
                type: string
              scopes:
                description: |-
                  What the token opens: `exec`, `files`, `terminal`, `tunnel` or `preview:SERVICE`. SSH needs the first four.
                  For a GoldenImage, `log`.
                items:
                  maxLength: 71
                  pattern: ^(exec|files|terminal|tunnel|log|preview:[a-z0-9]([-a-z0-9]*[a-z0-9])?)$
                  type: string
                maxItems: 16
                minItems: 1
                type: array
              ttl:
                description: "How long the token lasts: `10m` by default and at most, or up to `7d` if every scope is a preview."
                maxLength: 24
                nullable: true
                pattern: ^[1-9][0-9]{0,4}[smhd]([0-9]{1,5}[smh])*$
                type: string
              wake:
                description: >-
                  Start a sleeping Workspace, and answer once it is up. Otherwise nothing is
                  woken.
                nullable: true
                type: boolean
              workspaceRef:
                description: The Workspace, in this namespace.
                nullable: true
                properties:
                  name:
                    description: The Workspace's name.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  uid:
                    description: If set, a Workspace of that name with another UID is refused.
                    maxLength: 64
                    nullable: true
                    type: string
                required:
                - name
                type: object
            required:
            - publicKey
            - scopes
            type: object
            x-kubernetes-validations:
            - message: is immutable; make another request
              rule: self == oldSelf
            - message: set exactly one of workspaceRef and goldenImageRef
              rule: has(self.workspaceRef) != has(self.goldenImageRef)
            - fieldPath: .scopes
              message: log is for a GoldenImage, which has no other scope
              rule: self.scopes.all(scope, (scope == 'log') == has(self.goldenImageRef))
            - message: asOwner and wake are for a Workspace
              rule: "!has(self.goldenImageRef) || !(has(self.asOwner) || has(self.wake))"
            - fieldPath: .ttl
              message: is at most 10m, or 7d if every scope is a preview
              rule: "!has(self.ttl) || (self.scopes.all(scope, scope.startsWith('preview:')) ? (self.ttl.contains('d') ? self.ttl.matches('^[1-7]d$') : duration(self.ttl) <= duration('168h')) : !self.ttl.contains('d') && duration(self.ttl) <= duration('10m'))"
          status:
            default: {}
            description: >-
              The answer. `Ready` means granted and `Stalled` means refused, and both are
              final.
            nullable: true
            properties:
              conditions:
                description: "`Ready` is always there. `Reconciling` or `Stalled` is there while it is false."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              expiresAt:
                description: When the token expires.
                format: date-time
                nullable: true
                type: string
              observedGeneration:
                default: -1
                description: >-
                  The generation of the spec that this status describes, or -1 before the first
                  look.
                format: int64
                type: integer
              running:
                description: >-
                  Whether the VM was running, and its agent answering, when the request was
                  granted.
                nullable: true
                type: boolean
              sealed:
                description: >-
                  A libsodium sealed box, in base64, that holds `{url, token, links, expiresAt}`
                  as JSON.
                nullable: true
                type: string
              url:
                description: >-
                  Where the agent serves `/.sandyard/`. At some vendors a sleeping VM has no
                  address.
                nullable: true
                type: string
              workspaceUid:
                description: >-
                  The Workspace to which the request was admitted. It is never answered for
                  another.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: AccessRequest
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: access.sandyard.dev
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - sandyard.dev
      apiVersions:
      - "*"
      operations:
      - CREATE
      resources:
      - accessrequests
  validations:
  - expression: "!has(object.spec.asOwner) || (object.spec.asOwner.kind == 'User' ? object.spec.asOwner.name == request.userInfo.username : object.spec.asOwner.name in request.userInfo.groups)"
    message: spec.asOwner must be the caller, or one of the caller's groups
    reason: Forbidden
  - expression: "!has(object.spec.workspaceRef) || has(object.spec.asOwner) || authorizer.group('sandyard.dev').resource('workspaces').namespace(request.namespace).name(object.spec.workspaceRef.name).check('connect').allowed()"
    messageExpression: >-
      request.userInfo.username + ' needs the verb connect on workspace ' +
      object.spec.workspaceRef.name + ', or to be among its owners and set spec.asOwner'
    reason: Forbidden
  - expression: "!has(object.spec.goldenImageRef) || authorizer.group('sandyard.dev').resource('goldenimages').subresource('log').namespace(request.namespace).name(object.spec.goldenImageRef.name).check('get').allowed()"
    messageExpression: >-
      request.userInfo.username + ' needs the verb get on goldenimages/log for ' +
      object.spec.goldenImageRef.name
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: access.sandyard.dev
spec:
  policyName: access.sandyard.dev
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: secrets.sandyard.dev
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: >-
      request.kind.kind != 'Workspace' || has(object.spec.env) ||
      has(object.spec.envFrom)
    name: has-inputs
  - expression: oldObject == null || object.spec != oldObject.spec
    name: spec-changed
  - expression: "!authorizer.group('').resource('secrets').namespace(request.namespace).check('get').allowed()"
    name: may-not-read-all
  matchConstraints:
    resourceRules:
    - apiGroups:
      - sandyard.dev
      apiVersions:
      - "*"
      operations:
      - CREATE
      - UPDATE
      resources:
      - workspaces
      - environments
      - goldenimages
  validations:
  - expression: >-
      size(variables.left0) == 0 ||
      authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.left0[0]).check('get').allowed()
    messageExpression: >-
      request.userInfo.username + ' needs the verb get on secret ' +
      variables.left0[0] + ' to name it here'
    reason: Forbidden
  - expression: >-
      size(variables.left1) == 0 ||
      authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.left1[0]).check('get').allowed()
    messageExpression: >-
      request.userInfo.username + ' needs the verb get on secret ' +
      variables.left1[0] + ' to name it here'
    reason: Forbidden
  - expression: >-
      size(variables.left2) == 0 ||
      authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.left2[0]).check('get').allowed()
    messageExpression: >-
      request.userInfo.username + ' needs the verb get on secret ' +
      variables.left2[0] + ' to name it here'
    reason: Forbidden
  - expression: >-
      size(variables.left3) == 0 ||
      authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.left3[0]).check('get').allowed()
    messageExpression: >-
      request.userInfo.username + ' needs the verb get on secret ' +
      variables.left3[0] + ' to name it here'
    reason: Forbidden
  - expression: >-
      size(variables.left4) == 0 ||
      authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.left4[0]).check('get').allowed()
    messageExpression: >-
      request.userInfo.username + ' needs the verb get on secret ' +
      variables.left4[0] + ' to name it here'
    reason: Forbidden
  - expression: >-
      size(variables.left5) == 0 ||
      authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.left5[0]).check('get').allowed()
    messageExpression: >-
      request.userInfo.username + ' needs the verb get on secret ' +
      variables.left5[0] + ' to name it here'
    reason: Forbidden
  - expression: >-
      size(variables.left6) == 0 ||
      authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.left6[0]).check('get').allowed()
    messageExpression: >-
      request.userInfo.username + ' needs the verb get on secret ' +
      variables.left6[0] + ' to name it here'
    reason: Forbidden
  - expression: >-
      size(variables.left7) == 0 ||
      authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.left7[0]).check('get').allowed()
    messageExpression: >-
      request.userInfo.username + ' needs the verb get on secret ' +
      variables.left7[0] + ' to name it here'
    reason: Forbidden
  - expression: >-
      size(variables.left8) == 0 ||
      authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.left8[0]).check('get').allowed()
    messageExpression: >-
      request.userInfo.username + ' needs the verb get on secret ' +
      variables.left8[0] + ' to name it here'
    reason: Forbidden
  - expression: >-
      size(variables.left9) == 0 ||
      authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.left9[0]).check('get').allowed()
    messageExpression: >-
      request.userInfo.username + ' needs the verb get on secret ' +
      variables.left9[0] + ' to name it here'
    reason: Forbidden
  - expression: >-
      size(variables.left10) == 0 ||
      authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.left10[0]).check('get').allowed()
    messageExpression: >-
      request.userInfo.username + ' needs the verb get on secret ' +
      variables.left10[0] + ' to name it here'
    reason: Forbidden
  - expression: >-
      size(variables.left11) == 0 ||
      authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.left11[0]).check('get').allowed()
    messageExpression: >-
      request.userInfo.username + ' needs the verb get on secret ' +
      variables.left11[0] + ' to name it here'
    reason: Forbidden
  - expression: >-
      size(variables.left12) == 0 ||
      authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.left12[0]).check('get').allowed()
    messageExpression: >-
      request.userInfo.username + ' needs the verb get on secret ' +
      variables.left12[0] + ' to name it here'
    reason: Forbidden
  - expression: >-
      size(variables.left13) == 0 ||
      authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.left13[0]).check('get').allowed()
    messageExpression: >-
      request.userInfo.username + ' needs the verb get on secret ' +
      variables.left13[0] + ' to name it here'
    reason: Forbidden
  - expression: >-
      size(variables.left14) == 0 ||
      authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.left14[0]).check('get').allowed()
    messageExpression: >-
      request.userInfo.username + ' needs the verb get on secret ' +
      variables.left14[0] + ' to name it here'
    reason: Forbidden
  - expression: >-
      size(variables.left15) == 0 ||
      authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.left15[0]).check('get').allowed()
    messageExpression: >-
      request.userInfo.username + ' needs the verb get on secret ' +
      variables.left15[0] + ' to name it here'
    reason: Forbidden
  - expression: size(variables.left16) == 0
    message: naming more than 16 Secrets needs the verb get on all in the namespace
    reason: Forbidden
  variables:
  - expression: "request.kind.kind == 'GoldenImage' ? (has(object.spec.source.build) ? object.spec.source.build : object.spec.source) : object.spec"
    name: inputs
  - expression: >-
      (variables.inputs.?env.orValue([]).map(it,
      it.?valueFrom.?secretKeyRef.?name.orValue('')) + variables.inputs.?envFrom.orValue([]).map(it,
      it.?secretRef.?name.orValue('')) +
      [variables.inputs.?repository.?secretRef.?name.orValue('')]).filter(name, name != '')
    name: named
  - expression: "request.kind.kind == 'Workspace' && oldObject != null ? (oldObject.spec.?env.orValue([]).map(it, it.?valueFrom.?secretKeyRef.?name.orValue('')) + oldObject.spec.?envFrom.orValue([]).map(it, it.?secretRef.?name.orValue('')) + [oldObject.spec.?repository.?secretRef.?name.orValue('')]).filter(name, name != '') : []"
    name: known
  - expression: variables.named.filter(name, !(name in variables.known))
    name: left0
  - expression: variables.left0.filter(name, name != variables.left0[0])
    name: left1
  - expression: variables.left1.filter(name, name != variables.left1[0])
    name: left2
  - expression: variables.left2.filter(name, name != variables.left2[0])
    name: left3
  - expression: variables.left3.filter(name, name != variables.left3[0])
    name: left4
  - expression: variables.left4.filter(name, name != variables.left4[0])
    name: left5
  - expression: variables.left5.filter(name, name != variables.left5[0])
    name: left6
  - expression: variables.left6.filter(name, name != variables.left6[0])
    name: left7
  - expression: variables.left7.filter(name, name != variables.left7[0])
    name: left8
  - expression: variables.left8.filter(name, name != variables.left8[0])
    name: left9
  - expression: variables.left9.filter(name, name != variables.left9[0])
    name: left10
  - expression: variables.left10.filter(name, name != variables.left10[0])
    name: left11
  - expression: variables.left11.filter(name, name != variables.left11[0])
    name: left12
  - expression: variables.left12.filter(name, name != variables.left12[0])
    name: left13
  - expression: variables.left13.filter(name, name != variables.left13[0])
    name: left14
  - expression: variables.left14.filter(name, name != variables.left14[0])
    name: left15
  - expression: variables.left15.filter(name, name != variables.left15[0])
    name: left16
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: secrets.sandyard.dev
spec:
  policyName: secrets.sandyard.dev
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: promotion.sandyard.dev
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: has(object.spec.source.workspaceRef)
    name: promotes
  matchConstraints:
    resourceRules:
    - apiGroups:
      - sandyard.dev
      apiVersions:
      - "*"
      operations:
      - CREATE
      - UPDATE
      resources:
      - goldenimages
  validations:
  - expression: "!(oldObject == null || object.spec != oldObject.spec || object.metadata.?annotations[?'sandyard.dev/rebuild'] != oldObject.metadata.?annotations[?'sandyard.dev/rebuild'] || object.metadata.?annotations[?'sandyard.dev/retry'] != oldObject.metadata.?annotations[?'sandyard.dev/retry']) || authorizer.group('sandyard.dev').resource('workspaces').namespace(request.namespace).name(object.spec.source.workspaceRef.name).check('connect').allowed()"
    messageExpression: >-
      request.userInfo.username + ' needs the verb connect on workspace ' +
      object.spec.source.workspaceRef.name + ' to promote it'
    reason: Forbidden
  - expression: "!(request.dryRun && object.metadata.?annotations[?'sandyard.dev/policy-probe'].hasValue())"
    message: the annotation sandyard.dev/policy-probe is the operator's test of this policy
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: promotion.sandyard.dev
spec:
  policyName: promotion.sandyard.dev
  validationActions:
  - Deny
