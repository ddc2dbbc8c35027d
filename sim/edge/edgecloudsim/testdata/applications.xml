<?xml version="1.0"?>
<applications>
  <application name="MAPS">
    <usage_percentage>75</usage_percentage><prob_cloud_selection>10</prob_cloud_selection>
    <poisson_interarrival>4</poisson_interarrival><active_period>30</active_period><idle_period>10</idle_period>
    <data_upload>20</data_upload><data_download>600</data_download>
    <task_length>900</task_length><required_core>1</required_core>
    <vm_utilization_on_edge>12.5</vm_utilization_on_edge><vm_utilization_on_cloud>1</vm_utilization_on_cloud>
    <vm_utilization_on_mobile>0</vm_utilization_on_mobile>
  </application>
  <application name="SCANNER">
    <usage_percentage>25</usage_percentage><prob_cloud_selection>50</prob_cloud_selection>
    <poisson_interarrival>12</poisson_interarrival><active_period>20</active_period><idle_period>0</idle_period>
    <data_upload>900</data_upload><data_download>1.5</data_download>
    <task_length>4000</task_length><required_core>2</required_core>
    <vm_utilization_on_edge>40</vm_utilization_on_edge><vm_utilization_on_cloud>4</vm_utilization_on_cloud>
    <vm_utilization_on_mobile>0</vm_utilization_on_mobile>
  </application>
</applications>
