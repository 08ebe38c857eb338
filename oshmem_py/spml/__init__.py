"""Put and get (spml, the SHMEM point-to-point messaging layer), chosen per peer."""
