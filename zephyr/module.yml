name: floatnn
build:
  cmake: zephyr
  kconfig: zephyr/Kconfig
