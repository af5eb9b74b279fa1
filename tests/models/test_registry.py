import subprocess
import sys


def test_settings_and_rules_load_without_pytorch():
    modules = "models.registry, models.errors, models.purs.config, models.ranking.rules"
    check = f"import sys, {modules}; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], check=True)
