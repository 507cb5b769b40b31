# What each method does with its messages. It knows no transport.
tenfold_layer(methods tensor_store core source save proto)
