"""One module for each plugin of the scheduler, named as upstream names the plugin."""
