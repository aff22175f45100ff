# make && sonde emulate --machine mps2-an385 firmware.elf
CROSS ?= arm-linux-gnueabihf-
CFLAGS = -mcpu=cortex-m3 -mthumb -mfloat-abi=soft -O2 -g -Wall -ffreestanding -fno-pie -I../../include
LDFLAGS = -nostdlib -static -no-pie -Wl,--build-id=none -T firmware.ld

firmware.elf: firmware.c firmware.ld
	$(CROSS)gcc $(CFLAGS) $< $(LDFLAGS) -o $@
