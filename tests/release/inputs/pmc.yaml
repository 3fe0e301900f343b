jobs:
  - pmc: [SQ_WAVES, GRBM_COUNT]
  - pmc: [TCC_HIT]
