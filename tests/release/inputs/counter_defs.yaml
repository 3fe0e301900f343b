schema-version: 1
SQ_WAVES:
  description: Waves.
  architectures:
    gfx942: {block: SQ, event: 4}
DOUBLE_WAVES:
  description: Twice the waves.
  architectures:
    gfx942: {expression: "2*reduce(SQ_WAVES,sum)"}
