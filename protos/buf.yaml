version: v2
lint:
  use:
    - STANDARD
  except:
    # Predict and PredictStream carry the same messages on purpose.
    - RPC_REQUEST_RESPONSE_UNIQUE
  ignore:
    # Its names are the Open Inference Protocol's.
    - inference
