"""What apps.py uses to install the libraries, time the programs and judge them. It runs outside any job."""
