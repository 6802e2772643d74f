# KERNEL is one with Yama, such as Debian's /boot/vmlinuz-*.
test-yama: build
	test/yama/check '$(KERNEL)'

.PHONY: test-yama
