from flipsafe.algos.common.precision import small_products as small_products
