version: v2
lint:
  use:
    - STANDARD
    - COMMENTS
  # gRPC's own protocols fix these names.
  ignore:
    - grpc
