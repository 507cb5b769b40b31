# What each method does with its messages. It knows no transport.
tenfold_layer(methods tensor_store core reuse source save proto)
