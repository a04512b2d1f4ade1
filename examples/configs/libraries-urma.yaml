# A UnifiedBus host: liburma and both providers load, and udma2 is ready for programs.
version: 1

urma:
  providers: [ubagg, udma]
  devices:
    udma2: {expect: {active-ports: ">=1", eids: ">=1"}}
