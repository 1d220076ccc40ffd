"""What code is proved against: the forest's paths, as exact sets of inputs. Nothing here knows of circuits."""
