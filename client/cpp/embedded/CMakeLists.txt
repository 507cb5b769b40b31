# The client, with the engine behind its target "embedded".
tenfold_layer(embedded_client client embedded)
target_link_options(tenfold_embedded_client INTERFACE LINKER:--undefined=tenfold_embedded_client)
