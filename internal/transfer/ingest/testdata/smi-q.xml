<?xml version="1.0" ?>
<nvidia_smi_log>
	<timestamp>Sat Mar 14 09:30:00 2026</timestamp>
	<gpu id="00000000:07:00.0">
		<fb_memory_usage>
			<used>30720 MiB</used>
		</fb_memory_usage>
		<utilization>
			<gpu_util>90 %</gpu_util>
		</utilization>
		<gpu_power_readings>
			<power_draw>280.00 W</power_draw>
		</gpu_power_readings>
	</gpu>
	<gpu id="00000000:08:00.0">
		<fb_memory_usage>
			<used>2048 MiB</used>
		</fb_memory_usage>
		<utilization>
			<gpu_util>10 %</gpu_util>
		</utilization>
		<gpu_power_readings>
			<power_draw>70.00 W</power_draw>
		</gpu_power_readings>
	</gpu>
</nvidia_smi_log>
<?xml version="1.0" ?>
<nvidia_smi_log>
	<timestamp>Sat Mar 14 09:30:02 2026</timestamp>
	<gpu id="00000000:07:00.0">
		<fb_memory_usage>
			<used>30720 MiB</used>
		</fb_memory_usage>
		<utilization>
			<gpu_util>90 %</gpu_util>
		</utilization>
		<gpu_power_readings>
			<power_draw>280.00 W</power_draw>
		</gpu_power_readings>
	</gpu>
	<gpu id="00000000:08:00.0">
		<fb_memory_usage>
			<used>2048 MiB</used>
		</fb_memory_usage>
		<utilization>
			<gpu_util>10 %</gpu_util>
		</utilization>
		<gpu_power_readings>
			<power_draw>70.00 W</power_draw>
		</gpu_power_readings>
	</gpu>
</nvidia_smi_log>
<?xml version="1.0" ?>
<nvidia_smi_log>
	<timestamp>Sat Mar 14 09:30:04 2026</timestamp>
	<gpu id="00000000:07:00.0">
		<fb_memory_usage>
			<used>30720 MiB</used>
		</fb_memory_usage>
		<utilization>
			<gpu_util>90 %</gpu_util>
		</utilization>
		<gpu_power_readings>
			<power_draw>280.00 W</power_draw>
		</gpu_power_readings>
	</gpu>
	<gpu id="00000000:08:00.0">
		<fb_memory_usage>
			<used>2048 MiB</used>
		</fb_memory_usage>
		<utilization>
			<gpu_util>10 %</gpu_util>
		</utilization>
		<gpu_power_readings>
			<power_draw>70.00 W</power_draw>
		</gpu_power_readings>
	</gpu>
</nvidia_smi_log>
<?xml version="1.0" ?>
<nvidia_smi_log>
	<timestamp>Sat Mar 14 09:30:06 2026</timestamp>
	<gpu id="00000000:07:00.0">
		<fb_memory_usage>
			<used>30720 MiB</used>
		</fb_memory_usage>
		<utilization>
			<gpu_util>90 %</gpu_util>
		</utilization>
		<gpu_power_readings>
			<power_draw>280.00 W</power_draw>
		</gpu_power_readings>
	</gpu>
	<gpu id="00000000:08:00.0">
		<fb_memory_usage>
			<used>2048 MiB</used>
		</fb_memory_usage>
		<utilization>
			<gpu_util>10 %</gpu_util>
		</utilization>
		<gpu_power_readings>
			<power_draw>70.00 W</power_draw>
		</gpu_power_readings>
	</gpu>
</nvidia_smi_log>
